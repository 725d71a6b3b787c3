# With no name, a run reads the table that `table:` describes, or else the generated one, loans.
dataset:
  name: null  # loans, synthetic, adult, bank, card, compas or adult_cgl
  seed: 0  # of a generated table
  rows: null  # of a generated table; null is its usual size

table: {}  # `fair-ssl init` describes yours in parameters_table.yml

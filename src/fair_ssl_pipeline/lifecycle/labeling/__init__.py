"""The loop of `fair-ssl suggest`: ask for outcomes, take them in, and remember how each came.

suggesting.py  which rows to ask for, as evidence and for training
sheet.py       to_label.csv, written, and read back in any copy
ledger.py      answers.json: all that was ever asked, and the answers
linkage.py     record linkage: finding an asked person again, in another export
answers.py     laying the answers over an ingested table
"""

"""Each section of the report: a template, beside a module if it has figures or wording."""

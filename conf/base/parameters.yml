# Your changes to the defaults, which are in src/fair_ssl_pipeline/conf/base.

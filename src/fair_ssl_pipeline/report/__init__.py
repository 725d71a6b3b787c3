"""An audit for its reader: the summary, the HTML page and its sections. It changes no verdict."""

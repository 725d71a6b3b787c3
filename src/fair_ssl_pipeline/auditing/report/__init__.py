"""An audit for its reader: the sentences, the plots and the HTML page."""

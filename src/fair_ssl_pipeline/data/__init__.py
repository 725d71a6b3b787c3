"""Tables, from the file or benchmark set to encoded splits."""

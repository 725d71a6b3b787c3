"""From coded rows to a verdict: the estimates of the rates, and the record of an audit."""

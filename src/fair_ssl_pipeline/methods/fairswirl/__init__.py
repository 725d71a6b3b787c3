"""FairSwiRL: a fair representation, learnt from labeled and unlabeled rows."""

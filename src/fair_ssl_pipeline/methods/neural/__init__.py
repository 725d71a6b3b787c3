"""The base of every network, and the papers' fair networks: MFD, FairHSIC, LBC and VFAE."""

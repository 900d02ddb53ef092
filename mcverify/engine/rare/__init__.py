"""Rare mode: pilots and runs that estimate a failure probability far too small for plain replicates to see."""

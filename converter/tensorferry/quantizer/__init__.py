"""Quantizing: from float `tfl.*` ops and sample inputs to integer `tfl.*` ops. `plan.py` has the order of the steps."""

"""The rule that picks the next replica's target (`steps.py`), and shortcuts that take many steps at once."""

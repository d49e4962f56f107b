"""The tokenizer's version, apart from it so that reading it loads no compiler."""

import unicodedata2

VERSION = f"4/{unicodedata2.unidata_version}"
"""Raise the first number with any change to the features or to the layout of their counts:
stored counts are then rebuilt.
"""

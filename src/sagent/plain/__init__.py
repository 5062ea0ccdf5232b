"""What commands and screens share, with no Textual: lines of text, typed commands and following events."""

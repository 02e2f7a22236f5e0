"""Text as users save it."""

from skyground.configs.text_files import decode_text as decode_text

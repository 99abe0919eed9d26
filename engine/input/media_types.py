"""The media types that say nothing about a file's content."""

UNKNOWN = "application/octet-stream"

SENT_BY_DEFAULT = (UNKNOWN, "application/x-www-form-urlencoded")
"""What browsers and curl send when nobody chose a type. The file's name is then a better guide."""

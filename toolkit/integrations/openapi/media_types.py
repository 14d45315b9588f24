"""Tells the kinds of media type apart."""

import re

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BINARY = "application/octet-stream"

# Each of these takes an `essence`.
is_media_type = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII).fullmatch
is_json = re.compile(r"\w+/(.+\+|x-|x-amz-)?json(-[0-9.]+)?").fullmatch
is_json_sequence = re.compile(r"\w+/(.+\+|x-)?(jsonl|jsonlines|ndjson|json-seq)").fullmatch
is_yaml = re.compile(r"\w+/(.+\+|x-)?yaml").fullmatch
is_xml = re.compile(r"\w+/(.+\+)?xml").fullmatch


def essence(media_type: object) -> str:
    """Give a media type without its parameters, such as the charset."""
    return str(media_type).partition(";")[0].strip().lower()

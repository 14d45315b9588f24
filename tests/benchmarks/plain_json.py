"""The rendering that a user adds where a library hands back the tool's value."""

import json

encode = json.JSONEncoder(default=lambda model: model.model_dump()).encode


def render(value):
    return value if type(value) is str else encode(value)

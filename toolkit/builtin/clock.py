"""The date and time, which a model cannot know."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from toolkit.base import ToolBase
from toolkit.errors import ToolError

# IANA names that mislead: EST and MST have no summer time, and Etc/GMT+5 is five hours behind GMT.
_MISLEADING = re.compile(r"EST|MST|Etc/GMT[+-][1-9]\d?", re.IGNORECASE)


class CurrentTime(ToolBase):
    """Tells the current date, time and weekday."""

    def run(self, timezone: str = "UTC") -> dict[str, str]:
        """
        Args:
            timezone: An IANA time zone, such as `Europe/Paris`.
        """
        if _MISLEADING.fullmatch(timezone):
            raise ToolError(f"{timezone!r} is ambiguous. Give the zone of a place, such as America/New_York.")
        try:
            now = datetime.now(UTC if timezone == "UTC" else ZoneInfo(timezone))
        except KeyError, ValueError, OSError, RecursionError:
            raise ToolError("There is no such time zone. Give an IANA name, such as Europe/Paris.") from None
        return {"time": now.isoformat(timespec="seconds"), "weekday": f"{now:%A}", "timezone": timezone}

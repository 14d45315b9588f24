"""The date and time, which a model cannot know."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from toolkit.base import ToolBase
from toolkit.errors import ToolError


class CurrentTime(ToolBase):
    """Tells the current date, time and weekday."""

    def run(self, timezone: str = "UTC") -> dict[str, str]:
        """
        Args:
            timezone: An IANA time zone, such as `Europe/Paris`.
        """
        try:
            now = datetime.now(UTC if timezone == "UTC" else ZoneInfo(timezone))
        except (KeyError, ValueError, OSError, RecursionError):
            raise ToolError("There is no such time zone. Give an IANA name, such as Europe/Paris.") from None
        return {"time": now.isoformat(timespec="seconds"), "weekday": f"{now:%A}", "timezone": timezone}

"""One camera's way from frames to alarms: detection, the alarm rule and its health."""

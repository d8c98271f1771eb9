"""From cameras to alarms: frames, the alarm rule, faults, the event store and delivery."""

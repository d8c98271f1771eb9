"""The link between machines: Flower's SuperLink relays the messages, behind a TLS gateway."""

import os

QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
os.environ.update(QUIET)  # Flower reads these as it is imported, and calls home without them.

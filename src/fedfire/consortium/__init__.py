"""Training between machines: enrolment, each party's folder, and the two services."""

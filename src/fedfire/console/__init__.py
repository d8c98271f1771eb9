"""The operator's web page, over the state folder of a watch."""

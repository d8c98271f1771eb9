"""Recipe `solve`: ridge regression on a frozen backbone, in one round."""

"""`fedfire drill`: testing what a camera would catch, with drawn fires in its own frames."""

"""From cells to links: the joint graphical lasso in windows."""

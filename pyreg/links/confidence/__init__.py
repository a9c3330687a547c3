"""False discovery rates of links, from decoys."""

"""Tables of links: pyreg's own, and the connections of Cicero and CIRCE."""

"""What belongs to a species: genome, genes, motifs, and known answers."""

"""From a trait's variants to its cell types and genes."""

"""Pre-trained models behind one interface, run by their own libraries or by our faster layers."""

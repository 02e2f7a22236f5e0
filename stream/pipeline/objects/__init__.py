"""From labelled segments and the encoder's boxes to things, and to what moves."""

"""A cell -> its networks, the plug-ins that may supply them, and a check of what their code computes."""

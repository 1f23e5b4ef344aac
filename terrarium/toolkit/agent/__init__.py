"""The tool-using agent: one loop, and the workspace that it acts on."""

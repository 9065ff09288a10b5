"""The CDS Hooks protocol and client authentication."""

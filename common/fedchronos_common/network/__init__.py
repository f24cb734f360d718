"""What both ends of a deployment need: addresses, certificates, the roster, and child processes."""

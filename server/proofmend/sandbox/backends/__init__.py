"""The back ends that confine a command, and the choice of one that works on this machine."""

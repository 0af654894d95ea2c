"""The shadow, the back ends that confine commands to it, and their processes."""

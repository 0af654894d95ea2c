"""The boundary between the front ends and the tasks. A front end imports nothing that lies behind it."""

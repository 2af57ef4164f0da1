"""What compiled code needs around it: loading, threads, calls from Python and memory."""

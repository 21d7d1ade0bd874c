"""What runs a schedule on the CPU, without Python."""

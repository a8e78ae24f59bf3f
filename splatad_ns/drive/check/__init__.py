"""Will a log train well? What it holds, what looks wrong in it, and pictures to judge it by."""

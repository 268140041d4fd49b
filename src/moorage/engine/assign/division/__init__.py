"""Which target gains or loses the next replica, and shortcuts to where many such steps end."""

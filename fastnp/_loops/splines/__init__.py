"""B-splines at points, and their least-squares moments."""

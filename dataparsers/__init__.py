"""One file per dataset: native files in, a `DriveLog` out."""

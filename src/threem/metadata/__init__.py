"""Reading and writing photo metadata, through Exiv2. Only this package imports it."""

"""DICOM, rendered as a viewer displays it."""

"""Pages for people: each is one HTML file that needs no network and runs no script."""

from .pages import check_report_path, write_calibration_report, write_evaluation_report, write_left_out_report

__all__ = ["check_report_path", "write_calibration_report", "write_evaluation_report", "write_left_out_report"]

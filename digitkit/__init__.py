"""What solution_panda.py and solution_mnist.py call, a file to a job."""

__version__ = "2.0.0"

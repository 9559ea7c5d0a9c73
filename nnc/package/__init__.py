"""Writing NN Packages. `nnc.importers.nnpackage` reads them."""

from nnc.package.packaging import write_package

from opsmith_codegen.cli import main

raise SystemExit(main())

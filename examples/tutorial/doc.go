// Tutorial is the program that docs/tutorial.md builds: an orders service whose saga reserves goods in a stock service.
package main

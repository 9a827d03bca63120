//! Matrix products on the calling thread.
//!
//! candle's own product counts the processors at every call, which triples the time of a small
//! step, and can be told otherwise only through the environment. This calls the same `gemm`.

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor, bail};
use candle_nn::Module;

/// A layer without a bias. Its weights have a row per output.
pub struct Dense<'a>(pub &'a Tensor);

impl Module for Dense<'_> {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        product(input, &self.0.t()?)
    }
}

pub fn product(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    left.apply_op2(right, Product)
}

struct Product;

/// A matrix's numbers from its first on, its rows and columns, and the stride of each.
type Matrix<'a> = (&'a [f32], (usize, usize), (isize, isize));

fn matrix<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<Matrix<'a>> {
    let (numbers, (rows, columns)) =
        (&storage.as_slice()?[layout.start_offset()..], layout.shape().dims2()?);
    let (row, column) = (layout.stride()[0], layout.stride()[1]);
    if rows * columns == 0 || (rows - 1) * row + (columns - 1) * column >= numbers.len() {
        bail!("a matrix is empty, or reaches past its storage");
    }
    Ok((numbers, (rows, columns), (row as isize, column as isize)))
}

impl CustomOp2 for Product {
    fn name(&self) -> &'static str {
        "product"
    }

    fn cpu_fwd(
        &self,
        s1: &CpuStorage,
        l1: &Layout,
        s2: &CpuStorage,
        l2: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let ((a, (m, k), by_a), (b, (inner, n), by_b)) = (matrix(s1, l1)?, matrix(s2, l2)?);
        if k != inner {
            bail!("cannot multiply {m}×{k} by {inner}×{n}");
        }
        let mut result = vec![0.0; m * n];
        // SAFETY: `matrix` has checked that both operands lie within their storage.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm(
                m, n, k,
                result.as_mut_ptr(), 1, n as isize, false,
                a.as_ptr(), by_a.1, by_a.0,
                b.as_ptr(), by_b.1, by_b.0,
                0.0, 1.0, false, false, false, gemm::Parallelism::None,
            );
        };
        Ok((CpuStorage::F32(result), (m, n).into()))
    }

    fn bwd(
        &self,
        left: &Tensor,
        right: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        // The chromosomes' bits are not trained, and their gradient would be as large as they are.
        let by_left = left.track_op().then(|| product(gradient, &right.t()?)).transpose()?;
        Ok((by_left, Some(product(&left.t()?, gradient)?)))
    }
}
